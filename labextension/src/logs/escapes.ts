export const ESC = 0x1b;
const [BELL, LINE_FEED, CARRIAGE_RETURN] = [0x07, 0x0a, 0x0d];
const [ZERO, SEMICOLON, FIRST_COMMAND] = [0x30, 0x3b, 0x40];
const STRING_OPENERS = ']PX^_';
export const LONGEST_PARAMETERS = 128;

/** Reads one escape sequence, a byte at a time. None outlasts its line, however broken it is. */
export class EscapeReader {
  private state: 'none' | 'opened' | 'intermediate' | 'control' | 'string' = 'none';
  private parameters = '';
  private isUnderstood = true;

  /** `onControl` gets each whole `ESC [ parameters command`. Other sequences are dropped. */
  constructor(private readonly onControl: (command: string, parameters: string) => void) {}

  get isOpen(): boolean {
    return this.state !== 'none';
  }

  open(): void {
    this.state = 'opened';
    this.parameters = '';
    this.isUnderstood = true;
  }

  /** False if the byte is no part of the sequence, which has then ended. */
  take(byte: number): boolean {
    const belongs =
      this.state === 'string'
        ? byte !== ESC && byte !== LINE_FEED && byte !== CARRIAGE_RETURN
        : byte >= 0x20 && byte < 0x7f;
    if (!belongs || byte === BELL) {
      this.state = 'none';
    } else if (this.state === 'control') {
      this.takeControl(byte);
    } else if (this.state !== 'string') {
      this.takeOpener(String.fromCharCode(byte));
    }
    return belongs;
  }

  private takeOpener(character: string): void {
    if (this.state === 'opened' && character === '[') {
      this.state = 'control';
    } else if (this.state === 'opened' && STRING_OPENERS.includes(character)) {
      this.state = 'string';
    } else {
      this.state = character < '0' ? 'intermediate' : 'none';
    }
  }

  private takeControl(byte: number): void {
    if (byte >= FIRST_COMMAND) {
      this.state = 'none';
      if (this.isUnderstood) {
        this.onControl(String.fromCharCode(byte), this.parameters);
      }
    } else if (byte >= ZERO && byte <= SEMICOLON && this.parameters.length < LONGEST_PARAMETERS) {
      this.parameters += String.fromCharCode(byte);
    } else {
      this.isUnderstood = false;
    }
  }
}
