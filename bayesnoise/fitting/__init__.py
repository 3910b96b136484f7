"""From a design to a posterior: the problem, the registry of methods, and checks of what comes back."""
