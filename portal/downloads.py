from typing import IO

from django.http import FileResponse


def attachment(content: IO[bytes], name: str) -> FileResponse:
    """Users and models wrote these files, so the browser saves them and never shows or runs them."""
    return FileResponse(
        content,
        as_attachment=True,
        filename=name,
        content_type="application/octet-stream",
        headers={"Content-Security-Policy": "default-src 'none'; sandbox"},
    )
