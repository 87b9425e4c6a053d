"""The routes: OpenAI's embeddings, Cohere's rerank, and npsim's own."""

import asyncio
import base64
import json
import uuid
from collections.abc import Callable
from typing import Any

import orjson
from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException as Refused

import npsim
from npsim.errors import UsageError
from npsim.indexing.hits import Search
from npsim.indexing.index import Index
from npsim.runtime.threads import Threads
from npsim.server import forms
from npsim.server.batching import Batcher
from npsim.server.forms import listed
from npsim.server.gate import Gate, refusal
from npsim.server.service import Service
from npsim.tables.output import json_value, rounded
from npsim.tables.typed_output import written_text

QUICK_CHARACTERS = 60_000  # Encoding so many takes a few milliseconds.


class _JsonRoute(APIRoute):
    """FastAPI's own way to a route's body would take longer than encoding a text."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        form = self.endpoint.__annotations__.get("body")
        if form is None:
            return super().get_route_handler()

        async def handle(request: Request) -> Response:
            return await self.endpoint(form.model_validate_json(await request.body()))

        return handle


def application(service: Service, writable: bool, exact: bool, api_key: str | None) -> FastAPI:
    app = FastAPI(
        title="npsim",
        version=npsim.__version__,
        responses={"4XX": {"model": forms.Problem}},
        docs_url=None,  # These two pages would load their scripts from another site.
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_exception_handler(Refused, refusal)
    app.router.route_class = _JsonRoute
    # More threads would only take turns, and each would hold on to memory of its own.
    for_the_model, for_the_index = Threads(1), Threads(1)
    _add_embeddings(app.router, service, for_the_model)
    _add_scoring(app.router, service, for_the_model)
    _add_index(app.router, service, for_the_index, writable, exact)

    @app.get("/health", response_model=forms.Health)
    async def health() -> Response:
        return _answer({"status": "ready", "dimensions": service.dimensions})

    if api_key:
        document = app.openapi()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
    app.add_middleware(Gate, api_key=api_key)
    return app


def _answer(content: Any) -> Response:
    written = json.dumps(json_value(content), default=written_text)
    return Response(written, media_type="application/json")


def _characters(texts: list[str]) -> int:
    return sum(map(len, texts))


def _add_embeddings(router: APIRouter, service: Service, thread: Threads) -> None:
    embed = Batcher(service.embed, QUICK_CHARACTERS, thread)

    @router.post("/v1/embeddings", response_model=forms.EmbeddingsAnswer)
    async def embeddings(body: forms.EmbeddingsRequest) -> Response:
        """A vector for each text, in OpenAI's form."""
        if body.dimensions not in (None, service.dimensions):
            raise UsageError(f"dimensions: this model's vectors have {service.dimensions}.")
        texts = listed(body.input)
        vectors, counts = zip(*await embed(texts, _characters(texts)), strict=True)
        if body.encoding_format == "base64":
            vectors = tuple(base64.b64encode(vector).decode() for vector in vectors)
        data = [{"object": "embedding", "index": k, "embedding": y} for k, y in enumerate(vectors)]
        usage = {"prompt_tokens": sum(counts), "total_tokens": sum(counts)}
        content = {"object": "list", "data": data, "model": body.model, "usage": usage}
        written = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(written, media_type="application/json")


def _add_scoring(router: APIRouter, service: Service, thread: Threads) -> None:
    quick = 0 if service.model.ensemble.needs_tokens else QUICK_CHARACTERS
    score_pairs = Batcher(service.score, quick, thread)
    classify_texts = Batcher(service.classify, QUICK_CHARACTERS, thread)

    async def ranked(query: str, texts: list[str], most: int | None) -> list[dict[str, Any]]:
        pairs = [(query, text) for text in texts]
        scores = await score_pairs(pairs, len(query) + _characters(texts))
        order = sorted(range(len(texts)), key=lambda k: -scores[k])[:most]
        return [{"index": k, "relevance_score": rounded(scores[k])} for k in order]

    def as_cohere(results: list[dict[str, Any]], version: str) -> Response:
        meta = {"api_version": {"version": version}, "billed_units": {"search_units": 1}}
        return _answer({"id": str(uuid.uuid4()), "results": results, "meta": meta})

    @router.post("/v1/rerank", response_model=forms.RerankAnswer)
    async def rerank_1(body: forms.FirstRerankRequest) -> Response:
        """Documents in the order of their scores, in Cohere's first form."""
        texts = [_text_of(document, body.rank_fields or ["text"]) for document in body.documents]
        results = await ranked(body.query, texts, body.top_n)
        for result in results if body.return_documents else []:
            document = body.documents[result["index"]]
            result["document"] = {"text": document} if isinstance(document, str) else document
        return as_cohere(results, "1")

    @router.post("/v2/rerank", response_model=forms.RerankAnswer)
    async def rerank_2(body: forms.RerankRequest) -> Response:
        """Documents in the order of their scores, in Cohere's second form."""
        return as_cohere(await ranked(body.query, body.documents, body.top_n), "2")

    @router.post("/score", response_model=forms.ScoreAnswer)
    async def score(body: forms.ScoreRequest) -> Response:
        """The score of each pair of texts, from 0 to 1."""
        a, b = listed(body.a), listed(body.b)
        characters = _characters(a) + _characters(b)
        if isinstance(body.a, str):
            a = a * len(b)
        elif isinstance(body.b, str):
            b = b * len(a)
        if len(a) != len(b):
            raise UsageError(f"Cannot pair {len(a):,} texts with {len(b):,}.")
        scores = await score_pairs(list(zip(a, b, strict=True)), characters)
        return _answer({"scores": list(map(rounded, scores))})

    @router.post("/classify", response_model=forms.ClassifyAnswer)
    async def classify(body: forms.ClassifyRequest) -> Response:
        """A category for each text, or null where none fits."""
        texts = listed(body.texts)
        found = await classify_texts(texts, _characters(texts), body.threshold)
        results = [{"category": category, "score": rounded(score)} for category, score in found]
        return _answer({"results": results})


def _text_of(document: str | dict[str, Any], fields: list[str]) -> str:
    if isinstance(document, str):
        return document
    parts = [written_text(document[name]) for name in dict.fromkeys(fields) if name in document]
    if not parts or _characters(parts) > forms.MOST_CHARACTERS:
        raise UsageError(
            "documents: each needs a `text`, or one of the `rank_fields`, with at most "
            f"{forms.MOST_CHARACTERS:,} characters."
        )
    return " ".join(parts)


def _add_index(
    router: APIRouter, service: Service, thread: Threads, writable: bool, exact: bool
) -> None:
    search_for = Batcher(service.search, 0, thread)  # A search may have to wait for a change.

    def index(to_write: bool) -> Index:
        if service.index is None:
            raise HTTPException(404, "This server has no index. Start it with --index.")
        if to_write and not writable:
            raise HTTPException(403, "The index is read-only. Start the server with --writable.")
        return service.index

    @router.post("/search", response_model=forms.SearchAnswer)
    async def search(body: forms.SearchRequest) -> Response:
        """The best rows of the index."""
        index(to_write=False)
        wish = Search(body.k, body.threshold, body.rank, body.exact or exact, body.where)
        (hits,) = await search_for([body.query], len(body.query), wish)
        found = [{"id": hit.id, "score": rounded(hit.score), "row": hit.fields} for hit in hits]
        return _answer({"hits": found})

    @router.post("/rows", response_model=forms.Changed)
    async def add_rows(body: forms.RowsRequest) -> Response:
        """Add rows, which replace any with their ids. The answer comes once they are on disk."""
        ids = await asyncio.wrap_future(thread.submit(index(to_write=True).add, body.rows))
        return _answer({"ids": ids})

    @router.delete("/rows/{id:path}", response_model=forms.Changed)
    async def remove_row(id: str) -> Response:
        """Remove the row with this id."""
        await asyncio.wrap_future(thread.submit(index(to_write=True).remove, id))
        return _answer({"ids": [id]})
