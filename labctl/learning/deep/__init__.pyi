from .deploying import deploy as deploy
from .placing import PlacedModel as PlacedModel
from .placing import place as place
