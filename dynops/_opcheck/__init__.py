opcheck = None
