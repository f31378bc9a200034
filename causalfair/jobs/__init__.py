"""Work that joins several methods: audits and simulation studies."""
