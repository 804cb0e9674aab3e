// Stands in for the headers that declare only what every source has already.
