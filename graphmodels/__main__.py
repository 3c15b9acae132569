from graphmodels.cli.main import main

raise SystemExit(main())
