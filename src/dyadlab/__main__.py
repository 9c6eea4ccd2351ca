from dyadlab.cli import main

main()
