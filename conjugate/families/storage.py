from conjugate.storage import replace_file as replace_file
