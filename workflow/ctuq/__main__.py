from ctuq.cli.main import main

main()
