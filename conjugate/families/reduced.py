from conjugate.beliefs import Reduced as Reduced
