"""DataModules, label formats, splits and simulators."""
