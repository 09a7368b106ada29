from triplemint.cli.main import main

main()
