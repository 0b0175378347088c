"""Drop-in modules. Each keeps a library's names, defaults and numbers, and only translates them for the engine."""
