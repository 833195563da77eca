"""The command line. `commands` imports the rest only when a command runs, so help is quick."""
