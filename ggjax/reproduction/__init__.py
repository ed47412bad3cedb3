"""The paper's experiments. `jobs` fills an output folder; `page` turns whatever is there into tables and figures."""
