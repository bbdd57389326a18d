from triagewatch.cli import main

main()
