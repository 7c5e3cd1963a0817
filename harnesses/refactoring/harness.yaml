version: 2
examples:
- input: The repository is in /workspace. Move the function `foo` from `a/b.py` to a new file, `a/c.py`.
    Update everything that uses it. It must no longer be importable from the old module.
  answer: move
  written: true
- input: The repository is in /workspace. Rename the function `foo` in `a/b.py` to `bar`. Leave no alias.
  answer: rename
  written: true
- input: Inline `foo` and delete it.
  answer: other
  written: true
- input: The repository is in /workspace. Give the function `foo` in `a/b.py` a last parameter, `n=1`.
    Every call under `a/x/` must pass `n=2`. Change no other code.
  answer: parameter
  written: true
- input: Combine `a/b.py` and `a/c.py` into `a/d.py`.
  answer: merge
  written: true
- input: foo should live in a/e.py, not a/b.py.
  answer: move
  written: true
tools:
  allow: []
decoding:
  temperature: 0.0
  max_tokens: 128
  answer_choices:
  - move
  - parameter
  - merge
  - rename
  - other
