"""The tests are one package, so that their directories do not shadow the packages that they are named after."""
