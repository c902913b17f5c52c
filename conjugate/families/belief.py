from conjugate.beliefs import Options as Options
