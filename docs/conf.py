"""Sphinx settings for `make docs`."""

project = "karush"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = "karush"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_ivar = True
suppress_warnings = ["ref.ref"]  # scikit-learn's inherited docstrings refer to its own manual

# Members that karush's own packages call. They are not part of the public API.
INTERNAL_MEMBERS = {
    *("format_summary", "get_summary_fields", "get_columns", "get_printed_columns", "build_blocks"),
    *("add_note", "convert_bounds", "get_classifier_fields", "lift_to_space", "for_columns"),
    *("compute_primal_values", "from_point", "from_violations", "from_dataset"),
    *("gram", "link", "weights", "unwrapped", "select_centres", "fit_to_data", "get_precision"),
    *("count_features", "on_rows", "space", "has_kernel_space", "has_derivation"),
    *("voting", "split_rows", "map_batches", "select_class_indices", "select_labels"),
    *("compute_scores", "compute_probabilities", "monomials", "polynomial_weights"),
}


def is_internal(name):
    is_metadata_routing = name.endswith("_request") or name == "get_metadata_routing"
    return name in INTERNAL_MEMBERS or is_metadata_routing


def setup(app):
    app.connect("autodoc-skip-member", lambda _app, _what, name, *_: is_internal(name) or None)
