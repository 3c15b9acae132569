"""Models over labelled variables: the query methods and `MarkovNetwork`."""
