from densitas.cli import main

main()
