from torchgp_cli.app import main

main()
