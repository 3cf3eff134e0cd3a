"""PDFrate's features of PDF files, for testing detectors. No document is read or made."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_domains() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "pdf", "dxkit_pdf.domain:PdfFeatures", "PDF files, as a table of PDFrate's 135 features."
    )
