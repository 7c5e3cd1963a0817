"""The object store's working tools."""

import re
from pathlib import Path

import harness_search as hs

from .world import Cloud

MAX_OBJECT_MB = 2


@hs.tool(side_effects=False)
def storage_list_buckets(state: Cloud) -> list[str]:
    """List the storage buckets."""
    return sorted(state.buckets)


@hs.tool(side_effects=False)
def storage_create_bucket(state: Cloud, bucket: str) -> str:
    """Create a storage bucket."""
    if bucket in state.buckets:
        raise hs.ToolError(f"The bucket {bucket} already exists.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{2,62}", bucket):
        raise hs.ToolError("A bucket's name has 3 to 63 small letters, digits, dots, _ and -.")
    state.buckets[bucket] = {}
    return f"Created the bucket {bucket}."


@hs.tool(side_effects=False)
def storage_list_objects(state: Cloud, bucket: str) -> list[dict[str, object]]:
    """List the objects in a bucket."""
    return [{"name": name, "bytes": len(data)} for name, data in _objects(state, bucket).items()]


@hs.tool(side_effects=False)
def storage_upload_file(
    state: Cloud, workspace: Path, bucket: str, path: str, object_name: str = ""
) -> str:
    """Upload a local file to a bucket.

    Args:
        object_name: The default is the file's name.
    """
    objects = _objects(state, bucket)
    file = hs.Workspace.file(workspace, path)
    if file.stat().st_size > MAX_OBJECT_MB * 2**20:
        raise hs.ToolError(f"An object may be at most {MAX_OBJECT_MB} MB.")
    name = object_name or file.name
    objects[name] = file.read_bytes()
    return f"Uploaded {len(objects[name])} bytes to {bucket}/{name}."


def _objects(state: Cloud, bucket: str) -> dict[str, bytes]:
    if bucket not in state.buckets:
        raise hs.ToolError(f"There is no bucket called {bucket!r}.")
    return state.buckets[bucket]


TOOLS = (storage_list_buckets, storage_create_bucket, storage_list_objects, storage_upload_file)
