"""A file per public function: formula in, result out."""
