from .levels import noise_at as noise_at
