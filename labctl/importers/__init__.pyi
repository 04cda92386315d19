from .importing import import_file as import_file
