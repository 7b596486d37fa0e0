"""Asks a registry through ard-sdk, and prints what the SDK made of the replies.

The arguments are the registry's https URL, the file of its root certificate and a text.
"""

import asyncio
import json
import ssl
import sys

import httpx
from ard.exceptions import ArdError
from ard.http import ArdClient


async def ask(base, root, text):
    async with httpx.AsyncClient(verify=ssl.create_default_context(cafile=root)) as http:
        sdk = ArdClient(http)
        manifest = await sdk.fetch_manifest(base + "/.well-known/ard.json")
        registry = sdk.registry(manifest.registries[0].url)
        page = await registry.search(text)
        counts = await registry.explore(["publisher"])
        listing = await registry.list(filter="publisherId = 'ferry.localhost'", order_by="displayName DESC")
        refusal = None
        try:
            await registry.search(text, page_token="made up")
        except ArdError as error:
            refusal = type(error).__name__
        return {
            "best": str(page.results[0].identifier),
            "paged": [hit.display_name async for hit in registry.search_all("ferry", page_size=1)],
            "publishers": {bucket.value: bucket.count for bucket in counts.facets["publisher"].buckets},
            "listed": [item.display_name for item in listing.items],
            "refusal": refusal,
        }


print(json.dumps(asyncio.run(ask(*sys.argv[1:]))))
