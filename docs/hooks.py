"""What MkDocs needs, so that the same pages read well in the repository and as a site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

EXAMPLES = Path(__file__).parent.parent / "examples"


def on_files(files, config):
    """Each example gets a page, since the site has nothing outside `docs`."""
    for path in sorted(filter(Path.is_file, EXAMPLES.iterdir())):
        language = "python" if path.suffix == ".py" else "text"
        page = f"# `{path.name}`\n\n````{language}\n{path.read_text('utf-8')}\n````\n"
        files.append(File.generated(config, f"examples/{path.name}.md", content=page))
    return files


def on_page_markdown(markdown, **_):
    markdown = re.sub(r"\]\(((?:\.\./)*)\.\./(examples/[^)]+)\)", r"](\1\2.md)", markdown)
    # In a table's code, GitHub wants a bar escaped, and Python-Markdown would show the backslash.
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)
