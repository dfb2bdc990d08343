"""The data routes, under /v1."""

from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response

from hoped.http.bodies import Body, decode
from hoped.http.history import History, Recent
from hoped.model.status import Status
from hoped.query import answers, queries
from hoped.query.node_map import Mapper, Nearest, NearestRequest, NodeMap
from hoped.query.view import View
from hoped.vectors.table import Side

MAX_AMBIGUOUS = 1000

K = Annotated[int, Query(ge=1, le=answers.MAX_K, description="How many nodes to return")]
Type = Annotated[str | None, Query(description="Only nodes of this kind, such as `item` for the ids `item:…`")]


class Schemas:
    """Describes msgspec's types in the OpenAPI document, since FastAPI knows only pydantic's."""

    def __init__(self) -> None:
        self.components: dict[str, Any] = {}

    def route(self, answer: type, request: type | None = None) -> dict[str, Any]:
        """The arguments that document one route."""
        problem = self._content(answers.Problem) | {"description": "The request was refused"}
        return {
            "responses": {200: self._content(answer), "4XX": problem},
            "openapi_extra": request and {"requestBody": self._content(request) | {"required": True}},
        }

    def _content(self, model: type) -> dict[str, Any]:
        (schema,), components = msgspec.json.schema_components([model], ref_template="#/components/schemas/{name}")
        self.components |= components
        return {"content": {"application/json": {"schema": schema}}}


def json_response(body: object) -> Response:
    return Response(msgspec.json.encode(body), media_type="application/json")


def data_routes(view: View, schemas: Schemas) -> APIRouter:
    router = APIRouter()

    @router.get("/status", **schemas.route(Status))
    def status() -> Response:
        """The graph's size, the last refresh, and how far behind the input and the output are."""
        return json_response(view.status())

    @router.get("/score", **schemas.route(answers.Score))
    def score(source: str, target: str) -> Response:
        """The inner product of one node's source vector and another's target vector."""
        return json_response(queries.score(view.current(), source, target))

    @router.post("/score", **schemas.route(answers.Scores, answers.ScoreRequest))
    def score_pairs(body: Body) -> Response:
        """Scores for many pairs."""
        return json_response(queries.scores(view.current(), decode(body, answers.ScoreRequest).pairs))

    @router.get("/representatives", **schemas.route(answers.Representatives))
    def representatives() -> Response:
        """The nodes that the RaDE coordinates stand for."""
        return json_response(answers.Representatives(view.current().representatives()))

    @router.get("/ambiguous", **schemas.route(answers.AmbiguousNodes))
    def ambiguous(k: Annotated[int, Query(ge=1, le=MAX_AMBIGUOUS)] = 10) -> Response:
        """The nodes most likely to stand for two things."""
        return json_response(answers.AmbiguousNodes(queries.most_ambiguous(view.current(), k)))

    _add_node_routes(router, "/nodes/{id:path}", _id_in_path, view, schemas)
    # Clients drop the segments "." and ".." from a path, however they are escaped, so those ids need a query.
    _add_node_routes(router, "/node", _id_in_query, view, schemas)
    return router


def page_routes(view: View, history: History, schemas: Schemas) -> APIRouter:
    router, mapper = APIRouter(prefix="/page", tags=["For the live page; these may change"]), Mapper(view)

    @router.get("/history", **schemas.route(Recent))
    def recent(after: float = 0) -> Response:
        return json_response(history.since(after, view.status()))

    @router.get("/map", **schemas.route(NodeMap))
    def node_map() -> Response:
        return json_response(mapper.map())

    @router.post("/nearest", **schemas.route(Nearest, NearestRequest))
    def nearest(body: Body) -> Response:
        return json_response(mapper.nearest(decode(body, NearestRequest).ids))

    return router


def _add_node_routes(router: APIRouter, path: str, read_id: Callable[..., Any], view: View, schemas: Schemas) -> None:
    node_id = Depends(read_id)

    @router.get(f"{path}/recommend", **schemas.route(answers.Recommendations))
    def recommend(
        node: str = node_id, k: K = 10, exclude: Annotated[tuple[str, ...], Query()] = (), type: Type = None
    ) -> Response:
        """The exact top k targets, without the node itself, the targets that it has, and those in `exclude`."""
        return json_response(queries.recommend(view.current(), node, k, exclude, type))

    @router.post(f"{path}/recommend", **schemas.route(answers.Recommendations, answers.RecommendRequest))
    def recommend_excluding(sent: Request, body: Body, node: str = node_id) -> Response:
        """The same, for a list to exclude that is too long for a URL."""
        if misplaced := sorted({"k", "exclude", "type"} & sent.query_params.keys()):
            raise HTTPException(422, f"with POST, give {' and '.join(misplaced)} in the body")
        request = decode(body, answers.RecommendRequest)
        return json_response(queries.recommend(view.current(), node, request.k, request.exclude, request.type))

    @router.get(f"{path}/similar", **schemas.route(answers.Matches))
    def similar(node: str = node_id, k: K = 10, side: Side = "both", type: Type = None) -> Response:
        """The exact top k nodes by cosine: of source vectors, of target vectors, or of the two joined."""
        return json_response(queries.similar(view.current(), node, k, side, type))

    @router.get(path, **schemas.route(answers.Node))
    def node(node: str = node_id) -> Response:
        """A node's vectors, the representatives that describe it, and its ambiguity."""
        return json_response(queries.describe(view.current(), node))


async def _id_in_path(id: Annotated[str, Path(description="The node's id, percent-encoded")]) -> str:
    # Routes are matched before the path is decoded, so that `x%2Frecommend` is an id.
    return unquote(id)


async def _id_in_query(id: str) -> str:
    return id
