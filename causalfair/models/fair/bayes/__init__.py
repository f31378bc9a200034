"""Calders and Verwer's three naive Bayes models."""
