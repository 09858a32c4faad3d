from portamark.cli.main import main

main()
