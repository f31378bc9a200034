"""The results of this layer, with their sentences, their charts and what they withhold for privacy."""
