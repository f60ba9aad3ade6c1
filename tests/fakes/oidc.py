"""An OpenID Connect provider that signs in whoever `person` is, by the code flow with PKCE."""

import base64
import hashlib
import secrets
import time

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec
from yarl import URL

from tests.fakes.loopback import LoopbackServer


class IdentityProvider(LoopbackServer):
    client_id, client_secret = "skerry", "the-client-secret"

    def __init__(self):
        self.person, self.audience = {}, self.client_id
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._codes, self._tokens = {}, {}

    def application(self):
        app = web.Application()
        app.router.add_get("/.well-known/openid-configuration", self._discovery)
        app.router.add_get("/authorization", self._authorize)
        app.router.add_post("/token", self._token)
        app.router.add_get("/userinfo", self._userinfo)
        app.router.add_get("/keys", self._keys)
        return app

    async def _discovery(self, request):
        endpoints = {
            f"{it}_endpoint": f"{self.address}/{it}" for it in ("authorization", "token", "userinfo")
        }
        return web.json_response(
            {
                "issuer": self.address,
                "jwks_uri": f"{self.address}/keys",
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
                **endpoints,
            }
        )

    async def _keys(self, request):
        return web.json_response({"keys": [self._jwk(self._key.public_key())]})

    @staticmethod
    def _jwk(key):
        return jwt.algorithms.ECAlgorithm.to_jwk(key, as_dict=True) | {"kid": "1", "alg": "ES256"}

    async def _authorize(self, request):
        asked, code = request.query, secrets.token_hex(8)
        assert (asked["client_id"], asked["response_type"]) == (self.client_id, "code")
        assert "openid" in asked["scope"].split()
        self._codes[code] = (asked["code_challenge"], asked["redirect_uri"], self.person)
        raise web.HTTPFound(URL(asked["redirect_uri"]).with_query(code=code, state=asked["state"]))

    async def _token(self, request):
        sent = await request.post()
        *promised, person = self._codes.pop(sent["code"], (None, None, None))
        proof = base64.urlsafe_b64encode(hashlib.sha256(sent["code_verifier"].encode()).digest())
        given = [proof.rstrip(b"=").decode(), sent["redirect_uri"]]
        if given != promised or sent["client_secret"] != self.client_secret:
            return web.json_response({"error": "invalid_grant"}, status=400)
        now, token = int(time.time()), secrets.token_hex(8)
        self._tokens[token] = person
        claims = {"iss": self.address, "aud": self.audience, "iat": now, "exp": now + 600, **person}
        id_token = jwt.encode(claims, jwt.PyJWK(self._jwk(self._key)), headers={"kid": "1"})
        return web.json_response({"access_token": token, "token_type": "Bearer", "id_token": id_token})

    async def _userinfo(self, request):
        return web.json_response(self._tokens[request.headers["Authorization"].removeprefix("Bearer ")])
