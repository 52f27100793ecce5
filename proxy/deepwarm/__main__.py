from deepwarm.cli import main

main()
