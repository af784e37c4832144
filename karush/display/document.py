"""A text is written once, as blocks, and rendered for a terminal, a notebook or a printer."""

from abc import abstractmethod

from karush.display.blocks import Block
from karush.display.renderers import LATEX_PREAMBLE, Html, Latex, Markdown, Text
from karush.display.result import Result


class Document(Result):
    """A result that is a text with formulas, such as an explanation or an exercise sheet."""

    @abstractmethod
    def build_blocks(self) -> list[Block]:
        """Build the document's content.

        Returns
        -------
        list of Block
            The headings, paragraphs, formulas and tables, in order.
        """

    def to_text(self) -> str:
        """Render the document for a terminal.

        Returns
        -------
        str
            Plain text, with formulas in Unicode symbols.
        """
        return Text().render(self.build_blocks())

    def to_markdown(self) -> str:
        """Render the document as Markdown.

        Returns
        -------
        str
            Markdown, with TeX formulas between dollar signs.
        """
        return Markdown().render(self.build_blocks())

    def to_latex(self, *, standalone: bool = True) -> str:
        """Render the document as LaTeX.

        Parameters
        ----------
        standalone : bool, default True
            Whether to return a whole file for pdflatex. Otherwise the result is a fragment that needs
            the packages amsmath, array and longtable.

        Returns
        -------
        str
            The LaTeX source.
        """
        body = Latex().render(self.build_blocks())
        return f"{LATEX_PREAMBLE}\n{body}\n\n\\end{{document}}" if standalone else body

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return f"<div>{Html().render(self.build_blocks())}</div>"

    def _ipython_display_(self) -> None:
        """A notebook would prefer the HTML, but it is in Markdown that it typesets formulas."""
        from IPython.display import publish_display_data

        blocks = self.build_blocks()
        publish_display_data(
            {"text/markdown": Markdown(top_level=3).render(blocks), "text/plain": Text().render(blocks)}
        )
