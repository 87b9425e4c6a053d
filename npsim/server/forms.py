"""The bodies of requests and answers, with their limits. The OpenAPI document is made of these."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from npsim.text.inputs import as_text

MOST_BYTES = 8 * 2**20
MOST_TEXTS = 2048
MOST_CHARACTERS = 100_000
MOST_QUERY_CHARACTERS = 10_000
MOST_HITS = 1000
MOST_FIELDS = 256

Text = Annotated[str, Field(max_length=MOST_CHARACTERS)]
Texts = Annotated[list[Text], Field(min_length=1, max_length=MOST_TEXTS)]
Query = Annotated[str, Field(max_length=MOST_QUERY_CHARACTERS)]
Score = Annotated[float, Field(ge=0, le=1)]
Value = str | bool | int | float | None


def listed(texts: str | list[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else texts


class Own(BaseModel):
    """In npsim's own forms an unknown field is refused, as it may be a mistyped filter."""

    model_config = ConfigDict(extra="forbid")


class EmbeddingsRequest(BaseModel):
    input: Texts | Text
    model: str = Field("npsim", description="Any name. The server has one model.")
    encoding_format: Literal["float", "base64"] | None = "float"
    dimensions: int | None = Field(None, description="Only the model's own width is taken.")

    @field_validator("input", mode="before")
    @classmethod
    def _refuse_token_ids(cls, given: Any) -> Any:
        if isinstance(given, list) and given and isinstance(given[0], int | list):
            raise ValueError(
                "send texts, not token ids. In LangChain's OpenAIEmbeddings, set "
                "check_embedding_ctx_length=False"
            )
        return given


class Embedding(BaseModel):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class EmbeddingsAnswer(BaseModel):
    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: dict[str, int]


class RerankRequest(BaseModel):
    query: Query
    documents: Texts
    model: str | None = None
    top_n: Annotated[int, Field(ge=1)] | None = None


class FirstRerankRequest(BaseModel):
    query: Query
    documents: list[Text | dict[str, JsonValue]] = Field(min_length=1, max_length=MOST_TEXTS)
    model: str | None = None
    top_n: Annotated[int, Field(ge=1)] | None = None
    rank_fields: Annotated[list[str], Field(max_length=MOST_FIELDS)] | None = None
    return_documents: bool | None = False


class Ranked(BaseModel):
    index: int
    relevance_score: Score
    document: dict[str, JsonValue] | None = None


class RerankAnswer(BaseModel):
    id: str
    results: list[Ranked]
    meta: dict[str, JsonValue]


class ScoreRequest(Own):
    """Text k of `a` against text k of `b`. A single text is paired with every other one."""

    a: Texts | Query
    b: Texts | Query


class ScoreAnswer(BaseModel):
    scores: list[Score]


class ClassifyRequest(Own):
    texts: Texts | Text
    threshold: Score | None = None


class Verdict(BaseModel):
    category: str | None
    score: Score


class ClassifyAnswer(BaseModel):
    results: list[Verdict]


class SearchRequest(Own):
    query: Query
    k: int = Field(10, ge=1, le=MOST_HITS)
    where: dict[str, Value | Annotated[list[Value], Field(max_length=MOST_TEXTS)]] | None = Field(
        None, description="The value that a row must have in a column, or a list of such values."
    )
    threshold: Score | Literal["auto"] | None = None
    rank: Literal["both", "meaning", "words"] | None = None
    exact: bool = False


class Found(BaseModel):
    id: JsonValue
    score: Score
    row: dict[str, JsonValue]


class SearchAnswer(BaseModel):
    hits: list[Found]


class RowsRequest(Own):
    rows: list[dict[str, JsonValue]] = Field(min_length=1, max_length=MOST_TEXTS)

    @model_validator(mode="after")
    def _within_limits(self) -> RowsRequest:
        if not all(any(map(as_text, row.values())) for row in self.rows):
            raise ValueError("a row is empty")
        if len({name for row in self.rows for name in row}) > MOST_FIELDS:
            raise ValueError(f"rows may have at most {MOST_FIELDS} columns")
        cells = (cell for row in self.rows for cell in row.values() if isinstance(cell, str))
        if max(map(len, cells), default=0) > MOST_CHARACTERS:
            raise ValueError(f"a cell may have at most {MOST_CHARACTERS:,} characters")
        return self


class Changed(BaseModel):
    ids: list[JsonValue]


class Health(BaseModel):
    status: Literal["ready"]
    dimensions: int


class Problem(BaseModel):
    """OpenAI's clients read `error`, and Cohere's read `message`."""

    message: str
    error: dict[str, str | None]
