"""Programs for working on plait. They are not part of any package."""
