from optimize.cli.main import main

raise SystemExit(main())
