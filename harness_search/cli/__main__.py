from harness_search.cli import main

raise SystemExit(main())
