"""Sign-in through an OpenID Connect provider, by django-allauth. Loaded only where one is configured."""
