"""The node's routes for tokens. Their changes apply to the engine too."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from triplemint.common.rest.app import Name, v1_router
from triplemint.common.rest.tokens import NewToken, TokenInfo, TokenRequest, Tokens


class TokenList(BaseModel):
    tokens: list[TokenInfo]


def token_routes(tokens: Tokens) -> APIRouter:
    v1 = v1_router()

    @v1.post("/tokens", status_code=201)
    def create_token(request: TokenRequest, response: Response) -> NewToken:
        response.headers["Cache-Control"] = "no-store"
        return tokens.create(request)

    @v1.get("/tokens")
    def list_tokens() -> TokenList:
        return TokenList(tokens=tokens.issued())

    @v1.delete("/tokens/{name}")
    def revoke_token(name: Name) -> TokenInfo:
        return tokens.revoke(name)

    return v1
