from .study import sensitivity as sensitivity
