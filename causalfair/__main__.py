import sys

from causalfair.presentation.cli import main

sys.exit(main())
