from spikecli.cli.app import main

main()
