import asyncio

from sky_jupyter.server.proxy.rewriting import rewrite_html

PAGE = (
    b'<!doctype html><html><head><link href="/a.css"><script>"<img src=\'/kept\'>"</script>'
    b"<A HREF=/b>1 < 2 src=/text</A><img src='//elsewhere/c'><img src=d>"
    b"url(/text)<style>a{b:url('/font');c:url(//elsewhere)}</style>"
)
EXPECTED = (
    b'<!doctype html><html><head>[shim]<link href="/p/a.css"><script>"<img src=\'/kept\'>"</script>'
    b"<A HREF=/p/b>1 < 2 src=/text</A><img src='//elsewhere/c'><img src=d>"
    b"url(/text)<style>a{b:url('/p/font');c:url(//elsewhere)}</style>"
)


def test_only_rooted_paths_in_tags_change_however_the_page_is_cut():
    async def rewritten(size):
        async def pieces():
            for start in range(0, len(PAGE), size):
                yield PAGE[start : start + size]

        return b"".join([piece async for piece in rewrite_html(pieces(), "/p", "[shim]")])

    assert {asyncio.run(rewritten(size)) for size in range(1, len(PAGE) + 1)} == {EXPECTED}
