SECRET_KEY = "replaced-in-a-moment"
