"""The `graphmodels` command. A subcommand is imported only when it runs, to shorten start-up."""
