"""Arrays simulated in bulk, a million cells at once, with no instrument in between."""
