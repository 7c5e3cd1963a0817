"""A message's content, which is a text or a list of parts such as texts and images."""

from collections.abc import Iterable, Sequence

from harness_search.common.data import Json

IMAGE_TOKENS = 50_000
"""The most that an image is billed as: gpt-4o-mini counts up to 48,169 tokens for one."""


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part.get("type") == "text")


def media_of(message: Json) -> list[Json]:
    """Its parts other than text."""
    content = message.get("content")
    return [p for p in content if p.get("type") != "text"] if isinstance(content, list) else []


def content_of(text: str, media: Sequence[Json]) -> str | list[Json]:
    return [*_parts(text), *media] if media else text


def joined(contents: Sequence[str | list[Json] | None], separator: str) -> str | list[Json]:
    """One content of several. Images keep their places among the texts."""
    if any(isinstance(content, list) for content in contents):
        return [part for content in contents for part in _parts(content)]
    return separator.join(str(content or "") for content in contents)


def image_urls(messages: Iterable[Json]) -> list[str]:
    """Of every image. An address may hold the image itself, in base64."""
    images = (part.get("image_url") for message in messages for part in media_of(message))
    return [str(one.get("url") if isinstance(one, dict) else one) for one in images if one]


def _parts(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []
