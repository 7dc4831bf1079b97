from relayfab.cli.app import main

main()
