from pickwatch.cli import main

main()
